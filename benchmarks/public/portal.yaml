# The truth below is model-labelled, from the documentation and the rows.
field: ecology
language: English
source:
  repository: https://github.com/weecology/portal-teachingdb
  commit: 132ea3f43e3b6c958f80221329d37e4f7a82f0b7
  path: portal_mammals.sqlite
  credit: Ernest, Brown, Valone and White, the Portal Project Teaching Database
  licence: CC0 1.0
  changes: None.
file: portal_mammals.sqlite
notes: |
  The file declares no keys. A capture's date is spread over three integer columns, and a few of those dates
  do not exist.
tables:
  surveys:
    clock: [year]
    primary_key: [record_id]
    links: {plot_id: plots, species_id: species}
    either: [month, day]
    types: {year: date(%Y)}
  plots:
    clock: [static]
    primary_key: [plot_id]
  species:
    clock: [static]
    primary_key: [species_id]
task:
  question: How many animals will be caught on a plot next year?
  entity: plots
  horizon: 1y
  sql: |
    SELECT plot_id, count(*)
    FROM surveys
    WHERE make_date(year, month, 1) >= $cutoff AND make_date(year, month, 1) < $until
    GROUP BY plot_id
