package agent

import (
	"bytes"
	"log"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/wire"
)

// policyPart puts the egress policy where programs can read it. The host enforces the
// policy, and never reads this file.
func (s *Server) policyPart() part {
	var shown []byte
	return part{prepared: func(p wire.Prepare, _ arrival) {
		if len(p.Network.Policy) == 0 || bytes.Equal(p.Network.Policy, shown) {
			return
		}
		dir := s.config.Root + wire.PolicyDir
		err := os.MkdirAll(dir, 0o755)
		if err == nil {
			err = atomicfile.Write(filepath.Join(dir, "network.json"), append(p.Network.Policy, '\n'), 0o444)
		}
		if shown = p.Network.Policy; err != nil {
			shown = nil
			log.Printf("show the egress policy: %v", err)
		}
	}}
}
