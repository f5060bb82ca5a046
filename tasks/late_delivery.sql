-- Will an order take more than five days to arrive? Scored as the order is placed.
-- An order that has not arrived is late too. The horizon withholds the label while it could still be on time.
-- entity: orders
-- horizon: 5d
SELECT order_id, coalesce(delivered_at > placed_at + INTERVAL 5 DAY, true) AS late
FROM orders LEFT JOIN deliveries USING (order_id)
