-- Will an order be charged back within 30 days? Scored as the order is placed.
-- Younger orders get no label, as their chargebacks may still come. Fraud is rare, hence the metric.
-- entity: orders
-- horizon: 30d
-- metric: average_precision
SELECT order_id, coalesce(bool_or(filed_at < placed_at + INTERVAL 30 DAY), false) AS fraud
FROM orders LEFT JOIN chargebacks USING (order_id)
GROUP BY order_id
