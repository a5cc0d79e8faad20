-- Namespaces.

CALL state.serve_table('namespaces', 'stamp_columns',
    $$ 'namespace/' || name $$);
