-- How much will a customer spend in the next three months?
-- The LEFT JOIN gives a zero to those who buy nothing, so the prediction is an expected value for everyone.
-- entity: customers
-- horizon: 3mo
SELECT customer_id, coalesce(sum(amount), 0) AS spend
FROM customers
LEFT JOIN (
    SELECT customer_id, amount
    FROM orders JOIN order_items USING (order_id)
    WHERE placed_at >= $cutoff AND placed_at < $until
) USING (customer_id)
WHERE signed_up_at < $cutoff
GROUP BY customer_id
