-- Which five products will a customer buy in the next 30 days? Those who buy nothing get an empty list.
-- entity: customers
-- horizon: 30d
-- target: products
-- k: 5
SELECT c.customer_id, list(i.product_id) AS products
FROM customers c
LEFT JOIN orders o ON o.customer_id = c.customer_id AND o.placed_at >= $cutoff AND o.placed_at < $until
LEFT JOIN order_items i USING (order_id)
WHERE c.signed_up_at < $cutoff
GROUP BY c.customer_id
