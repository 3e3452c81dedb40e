package e2e

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestAResumeOutlivesTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("kept")
		db, err := sql.Open("sqlite", "file:"+s.Data.Database()+"?_pragma=busy_timeout(60000)")
		must(t, err)
		defer db.Close()
		db.SetMaxOpenConns(1) // for BEGIN and ROLLBACK to meet
		run := func(statement string) {
			t.Helper()
			_, err := db.ExecContext(s.ctx(), statement)
			must(t, err)
		}
		recorded := func() (state string) {
			t.Helper()
			must(t, db.QueryRowContext(s.ctx(), "SELECT state FROM machines WHERE name = 'm'").Scan(&state))
			return state
		}
		asked := 0
		comesBack := func(want client.State) {
			t.Helper()
			s.Restart()
			if got := b.info().State; got != want {
				t.Errorf("a %s machine came back %s", want, got)
			}
			asked++
			b.want(askWitness, fmt.Sprint("kept ", asked))
		}

		b.pause()
		b.do(b.Wake, client.Running)
		await(t, "the record of the resume", func() bool { return recorded() == "running" })

		// The server dies before the database has heard.
		b.pause()
		run("BEGIN IMMEDIATE")
		b.do(b.Wake, client.Running)
		s.Kill()
		run("ROLLBACK")
		if state := recorded(); state != "paused" {
			t.Fatalf("the locked database calls the machine %s", state)
		}
		comesBack(client.Running)

		// Nothing of a resume undoes the pause that follows it.
		b.pause()
		b.do(b.Wake, client.Running)
		b.pause()
		comesBack(client.Paused)
		s.wantNoLeaks()
	})
}
