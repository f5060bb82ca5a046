# The truth below is model-labelled, from the documentation and the rows.
field: television
language: English
unseen: true
source:
  repository: https://github.com/doehm/survivoR
  commit: 80aaf498bf06c7d8e6fd08be96efeea314be7bad
  path: data/
  credit: Daniel Oehm and contributors, survivoR
  licence: MIT
  changes: Each .rda file was converted to Parquet with pyreadr, which widens dates to timestamps.
notes: |
  Times are those of broadcast. Only episodes and seasons have dates, and most tables reach them by season and
  episode together. Tables that name no episode are complete when their season ends. A castaway's row holds
  how her season ended.
tables:
  advantage_details:
    clock: [withheld, '@version_season.ended']
    links: {version_season: season_summary}
  advantage_movement:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, played_for_id: castaway_details, episode+version_season: episodes}
  advantage_timeline:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  auction_details:
    clock: [withheld, '@version_season.ended']
    links: {castaway_id: castaway_details, version_season: season_summary}
  boot_mapping:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  boot_order:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  castaway_details:
    clock: [static]
    primary_key: [castaway_id]
    late: [date_of_death]
    either: [full_name, full_name_detailed, castaway, last_name]
  castaway_scores:
    clock: [withheld, '@version_season.ended']
    links: {castaway_id: castaway_details, version_season: season_summary}
  castaways:
    clock: ['@version_season']
    links: {castaway_id: castaway_details, version_season: season_summary}
    late: [episode, day, order, result, jury_status, place, finalist, winner, acknowledge, ack_look, ack_speak,
      ack_gesture, ack_smile, ack_quote, ack_score]
    either: [jury]
  challenge_description:
    clock: ['@episode+version_season']
    links: {episode+version_season: episodes}
  challenge_results:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  challenge_summary:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  confessionals:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
    either: [exp_count, exp_time, index_count, index_time]
  episodes:
    clock: [episode_date]
    primary_key: [version_season, episode]
    links: {version_season: season_summary}
    late: [imdb_rating, n_ratings]
  journeys:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  jury_votes:
    clock: [withheld, '@version_season.ended']
    links: {castaway_id: castaway_details, finalist_id: castaway_details, version_season: season_summary}
  season_summary:
    clock: [premiered, filming_started]
    primary_key: [version_season]
    late: [full_name, winner_id, winner, runner_ups, final_vote, viewers_reunion, viewers_finale, viewers_mean,
      rank, description]
    either: [ended, filming_started, filming_ended, premiered, viewers_premiere, n_finalists, n_jury, n_tribes]
  survivor_auction:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  tribe_colours:
    clock: ['@version_season', withheld, '@version_season.ended']
    links: {version_season: season_summary}
  tribe_mapping:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, episode+version_season: episodes}
  vote_history:
    clock: ['@episode+version_season']
    links: {castaway_id: castaway_details, vote_id: castaway_details, voted_out_id: castaway_details, episode+version_season: episodes}
optional_links:
- '*.version_season -> season_summary'
- season_summary.winner_id -> castaway_details
- '*.*+* -> *'
task:
  question: Will a castaway sit on the jury?
  column: castaways.jury
  horizon: 120d
