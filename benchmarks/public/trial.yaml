# The truth below is model-labelled, from the documentation and the rows.
field: clinical trials
language: English
unseen: true
source:
  repository: https://github.com/pharmaverse/pharmaversesdtm
  commit: 530a5ea819d567f887357b01977041c97d3ea5a5
  path: data/
  credit: CDISC, the SDTM pilot study, packaged by the pharmaverse
  licence: Apache-2.0
  changes: Each .rda file was converted to Parquet with pyreadr. Only the twelve tables of the pilot study
    that are named below.
notes: |
  Names are the standard's abbreviations. Times are ISO text, some cut to a year or a month. A row came to be
  when it was collected (--DTC), which may be years after what it records began (--STDTC). suppdm flags those
  who went on to complete the study.
tables:
  dm:
    clock: [DMDTC]
    primary_key: [USUBJID]
    late: [RFENDTC, RFXENDTC, RFPENDTC, DTHDTC, DTHFL, ACTARM, ACTARMCD]
    either: [RFSTDTC, RFXSTDTC, DMDY, ARM, ARMCD, ARMNRS, SUBJID]
  ae:
    clock: [AEDTC]
    primary_key: [USUBJID, AESEQ]
    links: {USUBJID: dm}
    late: [AEENDTC, AEENDY]
    either: [AEOUT, AESDTH, AESTDTC, AESEQ]
    types: {AESTDTC: unused}
  cm:
    clock: [CMDTC]
    primary_key: [USUBJID, CMSEQ]
    links: {USUBJID: dm}
    late: [CMENDTC, CMENDY, CMENRTPT]
    either: [CMSEQ, CMSTDY]
    types: {CMSTDTC: unused}
  ds:
    clock: [DSDTC, DSSTDTC]
    primary_key: [USUBJID, DSSEQ]
    links: {USUBJID: dm}
    either: [DSDTC, DSSTDTC, DSSTDY]
  eg:
    clock: [EGDTC]
    primary_key: [USUBJID, EGSEQ]
    links: {USUBJID: dm}
    either: [EGSEQ]
  ex:
    clock: [EXSTDTC]
    primary_key: [USUBJID, EXSEQ]
    links: {USUBJID: dm}
    late: [EXENDTC, EXENDY]
  lb:
    clock: [LBDTC]
    primary_key: [USUBJID, LBSEQ]
    links: {USUBJID: dm}
    either: [LBSEQ, LBDY, LBBLFL]
  mh:
    clock: [MHDTC, '@USUBJID']
    primary_key: [USUBJID, MHSEQ]
    links: {USUBJID: dm}
    either: [MHENDTC, MHDY, MHDTC]
    types: {MHSTDTC: unused, MHENDTC: unused}
  sv:
    clock: [SVSTDTC, SVENDTC]
    links: {USUBJID: dm}
    either: [SVSTDTC, SVENDTC]
  vs:
    clock: [VSDTC]
    primary_key: [USUBJID, VSSEQ]
    links: {USUBJID: dm}
    either: [VSSEQ, VSDY]
  suppae:
    clock: [withheld, '@IDVARVAL+USUBJID']
    links: {USUBJID: dm}
  suppdm:
    clock: [withheld, '@USUBJID.RFPENDTC', '@USUBJID.RFENDTC']
    links: {USUBJID: dm}
optional_links:
- suppae.IDVARVAL+USUBJID -> ae
- '*.USUBJID+VISIT* -> sv'
task:
  question: Will a subject seen in the last 30 days report an adverse event in the next 30?
  entity: dm
  horizon: 30d
  sql: |
    SELECT DISTINCT USUBJID, USUBJID IN (
        SELECT USUBJID FROM ae WHERE AEDTC::DATE >= $cutoff AND AEDTC::DATE < $until
    )
    FROM sv
    WHERE SVSTDTC::DATE >= $cutoff - INTERVAL 30 DAY AND SVSTDTC::DATE < $cutoff
