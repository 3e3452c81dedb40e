package e2e

import "testing"

func TestTheAgentOutlastsSignals(t *testing.T) {
	onBothInASoak(t, func(_ *testing.T, s *site) {
		b := s.create("m")
		b.startWitness("kept")
		// All but KILL, STOP and the three that C libraries keep for themselves.
		b.sh(`sudo sh -c 'for n in $(seq 1 8) $(seq 10 18) $(seq 20 31) $(seq 35 64); do kill -$n 1 || exit; done'`)
		b.want(askWitness, "kept 1")
	})
}
