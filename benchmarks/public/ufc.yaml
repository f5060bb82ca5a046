# The truth below is model-labelled, from the documentation and the rows.
field: martial arts
language: English
source:
  repository: https://github.com/Greco1899/scrape_ufc_stats
  commit: 9f4b05462f980db3ab5c8ac62dafe2bc2085f460
  path: ufc_*.csv
  credit: Greco1899, from ufcstats.com
  licence: GPL-3.0, for the repository
  changes: Without ufc_fight_stats.csv.
notes: |
  Events are linked by name, which has a trailing space in one file. Fighters appear only inside the text of
  BOUT. A fight's result is several columns, and 25 fights are listed twice.
tables:
  ufc_event_details:
    clock: [DATE]
    primary_key: [EVENT]
  ufc_fight_details:
    clock: ['@EVENT']
    links: {EVENT: ufc_event_details}
  ufc_fight_results:
    clock: ['@EVENT']
    links: {EVENT: ufc_event_details}
    late: [OUTCOME, ROUND, TIME, DETAILS]
    either: [METHOD]
  ufc_fighter_details:
    clock: [static]
    primary_key: [URL]
  ufc_fighter_tott:
    clock: [static]
    primary_key: [URL]
    either: [WEIGHT]
    types: {DOB: unused}
optional_links:
- ufc_fighter_*.URL -> ufc_fighter_*
task:
  question: How will a fight end?
  column: ufc_fight_results.METHOD
  horizon: 1d
