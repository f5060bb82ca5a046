# The truth below is model-labelled, from the documentation and the rows.
field: health records
language: English
source:
  repository: https://github.com/OHDSI/EunomiaDatasets
  commit: 3efd533eb95a41a56d5b0758b0d7c8fa57e1303e
  path: datasets/Synthea27Nj/Synthea27Nj_5.4.zip
  credit: OHDSI, from the Synthea simulator. Fictional
  licence: Apache-2.0
  changes: Unzipped.
notes: |
  The OMOP common data model, for 28 patients. Most of its tables are empty, and those are not judged. Nearly
  every time is stored both as a date and as a timestamp.
tables:
  CONDITION_OCCURRENCE:
    clock: [condition_start_date, condition_start_datetime]
    primary_key: [condition_occurrence_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
    late: [condition_end_date, condition_end_datetime]
  DEVICE_EXPOSURE:
    clock: [device_exposure_start_date, device_exposure_start_datetime]
    primary_key: [device_exposure_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
  DRUG_EXPOSURE:
    clock: [drug_exposure_start_date, drug_exposure_start_datetime]
    primary_key: [drug_exposure_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
    late: [drug_exposure_end_date, drug_exposure_end_datetime, verbatim_end_date, days_supply]
  MEASUREMENT:
    clock: [measurement_date, measurement_datetime, measurement_time]
    primary_key: [measurement_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
  OBSERVATION:
    clock: [observation_date, observation_datetime]
    primary_key: [observation_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
  PROCEDURE_OCCURRENCE:
    clock: [procedure_date, procedure_datetime]
    primary_key: [procedure_occurrence_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, visit_detail_id: VISIT_DETAIL}
    late: [procedure_end_date, procedure_end_datetime]
  VISIT_DETAIL:
    clock: [visit_detail_start_date, visit_detail_start_datetime]
    primary_key: [visit_detail_id]
    links: {person_id: PERSON, provider_id: PROVIDER, visit_occurrence_id: VISIT_OCCURRENCE, preceding_visit_detail_id: VISIT_DETAIL}
    late: [visit_detail_end_date, visit_detail_end_datetime]
  VISIT_OCCURRENCE:
    clock: [visit_start_date, visit_start_datetime]
    primary_key: [visit_occurrence_id]
    links: {person_id: PERSON, provider_id: PROVIDER, preceding_visit_occurrence_id: VISIT_OCCURRENCE}
    late: [visit_end_date, visit_end_datetime]
  DEATH:
    clock: [death_date, death_datetime]
    links: {person_id: PERSON}
  CONDITION_ERA:
    clock: [condition_era_start_date, condition_era_end_date]
    primary_key: [condition_era_id]
    links: {person_id: PERSON}
    late: [condition_era_end_date, condition_occurrence_count]
  OBSERVATION_PERIOD:
    clock: [observation_period_start_date]
    primary_key: [observation_period_id]
    links: {person_id: PERSON}
    late: [observation_period_end_date]
  PERSON:
    clock: [static, birth_datetime]
    primary_key: [person_id]
  PROVIDER:
    clock: [static]
    primary_key: [provider_id]
  CONCEPT:
    clock: [static, valid_start_date]
    primary_key: [concept_id]
    either: [valid_start_date, valid_end_date, invalid_reason, standard_concept]
  CONCEPT_RELATIONSHIP:
    clock: [static, valid_start_date]
    either: [valid_start_date, valid_end_date]
optional_links:
- '*.*concept_id* -> CONCEPT'
- PERSON.provider_id -> PROVIDER
task:
  question: Will a patient seen in the last two years be given a drug in the next six months?
  entity: PERSON
  horizon: 6mo
  sql: |
    SELECT DISTINCT person_id, person_id IN (
        SELECT person_id FROM DRUG_EXPOSURE
        WHERE drug_exposure_start_date >= $cutoff AND drug_exposure_start_date < $until
    )
    FROM VISIT_OCCURRENCE
    WHERE visit_start_date >= $cutoff - INTERVAL 2 YEAR AND visit_start_date < $cutoff
