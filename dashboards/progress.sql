-- How many trials have ended, and the epochs and time that they took.
SELECT variant, origin, status, count(*) AS trials, sum(epochs) AS epochs, sum(train_seconds) AS train_seconds
FROM trials GROUP BY variant, origin, status ORDER BY variant, origin, status
