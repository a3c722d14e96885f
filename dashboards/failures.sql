-- Why trials diverged or failed, commonest cause first.
SELECT status, error, count(*) AS trials, min(trial) AS first_trial
FROM trials WHERE error IS NOT NULL GROUP BY status, error ORDER BY trials DESC, first_trial
