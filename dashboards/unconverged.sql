-- Ranked configurations whose best epoch was the last one allowed: more epochs may change their place.
SELECT variant, architecture, learning_rate, max_epochs, count(*) AS seeds
FROM trials WHERE origin IN ('listed', 'finalist') AND best_epoch = max_epochs
GROUP BY variant, config, architecture, learning_rate, max_epochs ORDER BY variant, architecture, learning_rate
