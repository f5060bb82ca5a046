-- How many units of a product will be sold in a week?
-- Stock takes three days to come, so the model sees nothing of the last three days before that week.
-- entity: products
-- horizon: 7d
-- gap: 3d
SELECT product_id, coalesce(sum(quantity) FILTER (WHERE placed_at >= $cutoff), 0) AS units
FROM order_items JOIN orders USING (order_id)
WHERE placed_at < $until
GROUP BY product_id
HAVING min(placed_at) < $cutoff
