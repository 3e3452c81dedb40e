package config

import (
	"testing"
)

func TestStockTakesQuotedCounts(t *testing.T) {
	if s := server(t, command(t, "ready = '256'\nspare = ' 0 '\n")); s.Stock != (Stock{Ready: 256}) {
		t.Errorf("got %+v", s.Stock)
	}
}

func TestStockRefusesWhatIsNoCount(t *testing.T) {
	const way = "a whole number from 0, for none, to 256"
	for _, count := range []string{"-1", "257", "99999999999999999999", "1.5", "1e2", "true"} {
		_, err := Server(command(t, "\nready = "+count))
		wantError(t, err, "line 2: ready", count, way)

		flags := command(t, "")
		t.Setenv("ROOST_SPARE", count)
		_, err = Server(flags)
		wantError(t, err, "ROOST_SPARE", count, way)

		wantError(t, settings().Parse([]string{"--spare", count}), "--spare", count, way)
	}
}
