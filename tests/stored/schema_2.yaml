customers:
  primary_key: customer_id
  foreign_keys: {}
  time: signed_up_at
  time_from: null
  delay: null
  ignore: []
  keep: []
  known_at: {}
  types:
    signed_up_at: time
    region: category
    age: number
order_items:
  primary_key: item_id
  foreign_keys:
    order_id: orders
    product_id: products
  time: null
  time_from: order_id
  delay: null
  ignore: []
  keep: []
  known_at: {}
  types:
    quantity: number
    amount: number
    damaged: number
orders:
  primary_key: order_id
  foreign_keys:
    customer_id: customers
  time: placed_at
  time_from: null
  delay: null
  ignore: []
  keep: []
  known_at: {}
  types:
    placed_at: time
    channel: category
products:
  primary_key: product_id
  foreign_keys: {}
  time: null
  time_from: null
  delay: null
  ignore: []
  keep: []
  known_at: {}
  types:
    name: text
    department: category
    price: number
