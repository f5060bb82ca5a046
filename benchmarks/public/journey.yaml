# The truth below is model-labelled, from the documentation and the rows.
field: grocery retail
language: English
source:
  repository: https://github.com/bradleyboehmke/completejourney
  commit: 5b5d06192b9856edd04e4d405787af2f2e4a1fef
  path: data/*.rda
  credit: 84.51°, The Complete Journey, packaged by Brad Boehmke and Steven Mortimer
  licence: CC0
  changes: Each .rda file was converted to Parquet with pyreadr, which widens dates to timestamps. The transactions
    and promotions are the package's own samples.
notes: |
  Households have no full table: demographics covers a third of them. Promotions are dated only by a week's
  number. A campaign's end is planned in advance.
tables:
  campaign_descriptions:
    clock: [start_date]
    primary_key: [campaign_id]
  campaigns:
    clock: ['@campaign_id']
    links: {campaign_id: campaign_descriptions}
  coupons:
    clock: ['@campaign_id']
    links: {campaign_id: campaign_descriptions, product_id: products}
  coupon_redemptions:
    clock: [redemption_date]
    links: {campaign_id: campaign_descriptions}
  demographics:
    clock: [static]
  products:
    clock: [static]
    primary_key: [product_id]
  promotions_sample:
    clock: [withheld, week]
    links: {product_id: products}
  transactions_sample:
    clock: [transaction_timestamp]
    links: {product_id: products}
    either: [week]
optional_links:
- '*.household_id -> demographics'
task:
  question: Will a household that shopped in the last four weeks stay away for the next four?
  entity: household_id
  horizon: 28d
  sql: |
    SELECT household_id, max(transaction_timestamp) < $cutoff
    FROM transactions_sample
    WHERE transaction_timestamp >= $cutoff - INTERVAL 28 DAY AND transaction_timestamp < $until
    GROUP BY household_id
    HAVING min(transaction_timestamp) < $cutoff
