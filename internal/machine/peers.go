package machine

import "github.com/roostvm/roost/internal/network"

func (m *machine) peers() network.Peers { return nil }
