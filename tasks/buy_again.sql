-- Will this customer buy this product again within 60 days? A label on a pair is a label on the row
-- that links the two, here an order's item. It is scored as the order is placed.
-- entity: order_items
-- horizon: 60d
WITH bought AS (SELECT item_id, customer_id, product_id, placed_at FROM order_items JOIN orders USING (order_id))
SELECT this.item_id, count(later.item_id) > 0 AS again
FROM bought this
LEFT JOIN bought later
  ON later.customer_id = this.customer_id AND later.product_id = this.product_id
  AND later.placed_at > this.placed_at AND later.placed_at < this.placed_at + INTERVAL 60 DAY
GROUP BY this.item_id
