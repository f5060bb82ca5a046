-- Will a customer who ordered in the last 30 days place no order in the next 30?
-- Widen the look-back for shops whose customers come less often.
-- entity: customers
-- horizon: 30d
SELECT customer_id, max(placed_at) < $cutoff AS churned
FROM orders
WHERE placed_at >= $cutoff - INTERVAL 30 DAY AND placed_at < $until
GROUP BY customer_id
HAVING min(placed_at) < $cutoff
