# The truth below is model-labelled, from the documentation and the rows.
field: football history
language: English
unseen: true
source:
  repository: https://github.com/jfjelstul/worldcup
  commit: 35a8667f518b07469182ae16d35574dd0e7a00fb
  path: data-csv/
  credit: © 2023 Joshua C. Fjelstul, Ph.D., the Fjelstul World Cup Database
  licence: CC BY-SA 4.0
  changes: Without player_appearances.csv.
notes: |
  Every table opens with a row number, key_id, and repeats its parents' names. Standings and awards are known
  when a tournament ends. A player's row sums up his whole career.
tables:
  award_winners:
    clock: [withheld, '@tournament_id.end_date']
    primary_key: [key_id]
    links: {tournament_id: tournaments, award_id: awards, player_id: players, team_id: teams}
    either: [key_id]
  awards:
    clock: [static, year_introduced]
    primary_key: [award_id]
    either: [key_id]
  bookings:
    clock: [match_date, '@match_id']
    primary_key: [booking_id]
    links: {tournament_id: tournaments, match_id: matches, team_id: teams, player_id: players}
    either: [key_id]
  confederations:
    clock: [static]
    primary_key: [confederation_id]
    either: [key_id]
  goals:
    clock: [match_date, '@match_id']
    primary_key: [goal_id]
    links: {tournament_id: tournaments, match_id: matches, team_id: teams, player_id: players, player_team_id: teams}
    either: [key_id]
  group_standings:
    clock: [withheld, '@tournament_id.end_date', '@stage_number+tournament_id.end_date']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams}
    either: [key_id]
  groups:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments}
    either: [key_id]
  host_countries:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams}
    late: [performance]
    either: [key_id]
  manager_appearances:
    clock: [match_date, '@match_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, match_id: matches, team_id: teams, manager_id: managers}
    either: [key_id]
  manager_appointments:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams, manager_id: managers}
    either: [key_id]
  managers:
    clock: [static]
    primary_key: [manager_id]
    either: [key_id]
  matches:
    clock: [match_date]
    primary_key: [match_id]
    links: {tournament_id: tournaments, stadium_id: stadiums, home_team_id: teams, away_team_id: teams}
    either: [key_id]
  penalty_kicks:
    clock: [match_date, '@match_id']
    primary_key: [penalty_kick_id]
    links: {tournament_id: tournaments, match_id: matches, team_id: teams, player_id: players}
    either: [key_id]
  players:
    clock: [static]
    primary_key: [player_id]
    late: [count_tournaments, list_tournaments]
    either: [goal_keeper, defender, midfielder, forward, key_id]
  qualified_teams:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams}
    late: [count_matches, performance]
    either: [key_id]
  referee_appearances:
    clock: [match_date, '@match_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, match_id: matches, referee_id: referees, confederation_id: confederations}
    either: [key_id]
  referee_appointments:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, referee_id: referees, confederation_id: confederations}
    either: [key_id]
  referees:
    clock: [static]
    primary_key: [referee_id]
    links: {confederation_id: confederations}
    either: [key_id]
  squads:
    clock: ['@tournament_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams, player_id: players}
    either: [key_id]
  stadiums:
    clock: [static]
    primary_key: [stadium_id]
    either: [key_id]
  substitutions:
    clock: [match_date, '@match_id']
    primary_key: [substitution_id]
    links: {tournament_id: tournaments, match_id: matches, team_id: teams, player_id: players}
    either: [key_id]
  team_appearances:
    clock: [match_date, '@match_id']
    primary_key: [key_id]
    links: {tournament_id: tournaments, match_id: matches, stadium_id: stadiums, team_id: teams, opponent_id: teams}
    either: [key_id]
  teams:
    clock: [static]
    primary_key: [team_id]
    links: {confederation_id: confederations}
    either: [mens_team, womens_team, mens_team_wikipedia_link, womens_team_wikipedia_link, key_id]
  tournament_stages:
    clock: [start_date, end_date]
    primary_key: [key_id]
    links: {tournament_id: tournaments}
    either: [end_date, count_matches, count_replays, count_playoffs, count_walkovers, key_id]
  tournament_standings:
    clock: [withheld, '@tournament_id.end_date']
    primary_key: [key_id]
    links: {tournament_id: tournaments, team_id: teams}
    either: [key_id]
  tournaments:
    clock: [start_date, end_date, year]
    primary_key: [tournament_id]
    late: [winner, host_won]
    either: [end_date, year, key_id]
optional_links:
- '*.*team_name -> teams'
- '*.opponent_name -> teams'
- tournaments.winner -> teams
- '*.host_country -> teams'
- '*.country_name -> teams'
- '*.tournament_name -> tournaments'
- '*.award_name -> awards'
- '*.confederation_* -> confederations'
- '*.*+* -> *'
task:
  question: Will a player in a squad of the last four years be in one in the next four?
  entity: players
  horizon: 4y
  sql: |
    SELECT player_id, max(start_date) >= $cutoff
    FROM squads JOIN tournaments USING (tournament_id)
    WHERE start_date >= $cutoff - INTERVAL 4 YEAR AND start_date < $until
    GROUP BY player_id
    HAVING min(start_date) < $cutoff
