-- ACL policies. Their rules are text here; workers parse them.

CALL state.serve_table('policies', 'stamp_columns', $$ 'policy/' || name $$);
