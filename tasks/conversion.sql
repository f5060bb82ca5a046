-- Will a visit lead to an order within the hour?
-- Without $cutoff, each visit is labelled once, as of its own time.
-- entity: visits
-- horizon: 1h
SELECT visit_id, count(order_id) > 0 AS converted
FROM visits
LEFT JOIN orders
    ON orders.customer_id = visits.customer_id
    AND placed_at >= visited_at AND placed_at < visited_at + INTERVAL 1 HOUR
GROUP BY visit_id
