package machine

import "github.com/roostvm/roost/internal/network"

func (m *machine) interceptor() network.Interceptor { return nil }
