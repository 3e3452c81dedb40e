package service

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// maxServices bounds the definitions of one machine.
const maxServices = 256

// checkFitLocked finds what is wrong with a definition among the others.
func (s *Supervisor) checkFitLocked(name string, d wire.ServiceDefinition) error {
	all := s.definedLocked()
	if s.lookupLocked(name) == nil && len(all) >= maxServices {
		return errno.New(unix.EBUSY, "a machine may have %d services; delete one first", maxServices)
	}
	for _, need := range d.Needs {
		if path := s.pathLocked(need, name, map[string]bool{}); path != nil {
			return errno.New(unix.EINVAL, "services cannot need each other in a cycle: %s -> %s", name, strings.Join(path, " -> "))
		}
		if s.lookupLocked(need) == nil {
			return errno.New(unix.EINVAL, "service %q needs %q, which does not exist; create that first", name, need)
		}
	}
	for _, other := range all {
		if d.HTTPPort != 0 && other.definition.HTTPPort != 0 && other.name != name {
			return errno.New(unix.EBUSY, "only one service can have an HTTP port, and %q has %d; delete it, or define it again without one", other.name, other.definition.HTTPPort)
		}
	}
	return nil
}

// pathLocked returns a chain of needs with both of its ends, or nil if there is none.
func (s *Supervisor) pathLocked(from, to string, seen map[string]bool) []string {
	if from == to {
		return []string{to}
	}
	svc := s.lookupLocked(from)
	if svc == nil || seen[from] {
		return nil
	}
	seen[from] = true
	for _, need := range svc.definition.Needs {
		if path := s.pathLocked(need, to, seen); path != nil {
			return append([]string{from}, path...)
		}
	}
	return nil
}

func (s *Supervisor) checkUnneededLocked(name string) error {
	var dependents []string
	for _, svc := range s.definedLocked() {
		if svc.name != name && slices.Contains(svc.definition.Needs, name) {
			dependents = append(dependents, svc.name)
		}
	}
	if len(dependents) > 0 {
		return errno.New(unix.EBUSY, "service %q is needed by %s; delete or change that first", name, strings.Join(dependents, ", "))
	}
	return nil
}

// layersLocked groups services, with all that they need, so that each needs only
// those of earlier layers. Files that were edited by hand may name a missing
// service or a cycle, and such a need is passed over.
func (s *Supervisor) layersLocked(services ...*service) [][]*service {
	var (
		layers [][]*service
		depths = map[*service]int{}
		place  func(*service) int
	)
	place = func(svc *service) int {
		if depth, seen := depths[svc]; seen {
			return depth
		}
		depths[svc] = -1
		depth := 0
		for _, name := range svc.definition.Needs {
			if need := s.lookupLocked(name); need != nil {
				depth = max(depth, place(need)+1)
			}
		}
		if depth == len(layers) {
			layers = append(layers, nil)
		}
		depths[svc], layers[depth] = depth, append(layers[depth], svc)
		return depth
	}
	for _, svc := range services {
		place(svc)
	}
	return layers
}
