package sprites

import "github.com/roostvm/roost/internal/machine"

// URLConfig is what the API needs for machines' URLs.
type URLConfig struct{}

func (a *api) urlOf(machine.Info) string { return "" }

func (a *api) urlRoutes() []route { return nil }
