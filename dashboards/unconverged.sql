-- Ranked configurations that were still improving when their epochs ran out: more epochs may change their place.
SELECT variant, architecture, learning_rate, max_epochs, count(*) AS seeds
FROM trials
WHERE origin IN ('listed', 'finalist')
  AND (best_epoch = max_epochs OR (schedule = 'plateau' AND epochs = max_epochs))
GROUP BY variant, config, architecture, learning_rate, max_epochs ORDER BY variant, architecture, learning_rate
