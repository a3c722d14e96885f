-- The best configuration at each lookahead, chosen on validation. A Bi-LSTM's lookahead is null.
SELECT variant, lookahead, architecture, valid_score AS valid, test_score AS test
FROM ranking WHERE complete > 0
QUALIFY rank = min(rank) OVER (PARTITION BY variant, lookahead)
ORDER BY variant, lookahead NULLS LAST
