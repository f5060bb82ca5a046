# The truth below is model-labelled, from the documentation and the rows.
field: tennis
language: English
source:
  repository: https://github.com/JeffSackmann/tennis_atp
  commit: 5b6263dc487b4fa4fa35326764bc9b0215042a42
  path: atp_matches_2015.csv to atp_matches_2024.csv, atp_players.csv, atp_rankings_current.csv
  credit: Jeff Sackmann, Tennis Abstract
  licence: CC BY-NC-SA 4.0
  changes: The yearly files were moved into the sub-folder atp_matches.
notes: |
  Dates are integers such as 20240617. A match bears the date on which its tournament began, so it is played
  up to two weeks later. A player's height is filled in mostly for those who came to matter.
tables:
  atp_players:
    clock: [static]
    primary_key: [player_id]
    late: [wikidata_id]
    either: [height, hand, name_first, name_last]
  atp_matches:
    clock: [tourney_date]
    links: {winner_id: atp_players, loser_id: atp_players}
    delay: 14d
  atp_rankings_current:
    clock: [ranking_date]
    links: {player: atp_players}
task:
  question: Will a player who won a match in the last half year win one in the next three months?
  entity: atp_players
  horizon: 3mo
  sql: |
    SELECT winner_id, max(day) >= $cutoff
    FROM (SELECT winner_id, strptime(tourney_date::VARCHAR, '%Y%m%d') AS day FROM atp_matches)
    WHERE day >= $cutoff - INTERVAL 6 MONTH AND day < $until
    GROUP BY winner_id
    HAVING min(day) < $cutoff
