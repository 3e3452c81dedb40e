package machine

import "context"

func (m *machine) showCheckpoints(context.Context) {}
