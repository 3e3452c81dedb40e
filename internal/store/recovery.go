package store

import (
	"context"
	"slices"
)

// BecomeSingleHost gives the local node all that a cluster's nodes had, and forgets the
// cluster and what its hosts were doing. It is for SQLite, after LoadSQLite.
func (q *Queries) BecomeSingleHost(ctx context.Context) error {
	l, err := latestLayout()
	if err != nil {
		return err
	}
	// Two nodes may have picked one uid, which no stored file depends on.
	for again := true; again; {
		const twins = "rowid NOT IN (SELECT MIN(rowid) FROM machines GROUP BY uid)"
		if _, err := q.db.ExecContext(ctx, "UPDATE OR IGNORE machines SET uid = uid - 1 - ABS(RANDOM() % 1000) WHERE "+twins); err != nil {
			return err
		}
		if err := q.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM machines WHERE "+twins+")").Scan(&again); err != nil {
			return err
		}
	}
	var statements []string
	for _, name := range []string{
		"clusters", "join_tokens", "last_writes", "first_admin", "running_claims", "usage_readings", "cached_steps",
		"arrivals", "outages", "failovers", "stranded_checkpoints", "stranded_volumes",
	} {
		statements = append(statements, "DELETE FROM "+name)
	}
	// A single host can neither rotate nor revoke another node's admin token.
	statements = append(statements, "UPDATE tokens SET revoked_at = UNIXEPOCH() * 1000 WHERE id GLOB 'admin-*' AND revoked_at = 0")
	// Of a subject that has been on several nodes, the row of the last one stays.
	statements = append(statements, `DELETE FROM usage_subjects AS s WHERE deleted_at > 0 AND EXISTS (
		SELECT 1 FROM usage_subjects o WHERE o.org = s.org AND o.id = s.id AND (o.deleted_at = 0 OR o.deleted_at > s.deleted_at))`)
	for _, t := range l.tables {
		if slices.Contains(t.columns, "node") {
			statements = append(statements, "UPDATE OR REPLACE "+identifiers(t.name)+" SET node = '"+LocalNode+"'")
		}
	}
	for _, statement := range append(statements, "DELETE FROM nodes WHERE name <> '"+LocalNode+"'") {
		if _, err := q.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
