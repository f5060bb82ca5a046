# The truth below is model-labelled, from the documentation and the rows.
field: public health
language: Italian
source:
  repository: https://github.com/italia/covid19-opendata-vaccini
  commit: bf139ab3039a7bf9425c898a645e7edf445c70c5
  path: dati/
  credit: Commissario straordinario per l'emergenza Covid-19, Presidenza del Consiglio dei Ministri
  licence: CC BY 4.0
  changes: Only the six files that are named below.
notes: |
  The only table with one row for each region holds the totals at the end of the campaign. The totals by age
  are also those of the last day.
tables:
  vaccini-summary-latest:
    clock: [static]
    primary_key: [area]
    late: [dosi_somministrate, dosi_consegnate, percentuale_somministrazione, ultimo_aggiornamento]
  somministrazioni-vaccini-summary-latest:
    clock: [data]
    links: {area: vaccini-summary-latest}
  consegne-vaccini-latest:
    clock: [data_consegna]
    links: {area: vaccini-summary-latest}
  platea:
    clock: [static]
    links: {area: vaccini-summary-latest}
  punti-somministrazione-tipologia:
    clock: [static, withheld]
    links: {area: vaccini-summary-latest}
  anagrafica-vaccini-summary-latest:
    clock: [ultimo_aggiornamento, withheld]
    primary_key: [eta]
optional_links:
- '*.reg -> vaccini-summary-latest'
- '*.N2 -> vaccini-summary-latest'
- platea.eta -> anagrafica*
task:
  question: How many doses will a region give next week?
  entity: vaccini-summary-latest
  horizon: 7d
  sql: |
    SELECT area, sum(totale)
    FROM "somministrazioni-vaccini-summary-latest"
    WHERE data >= $cutoff AND data < $until
    GROUP BY area
