package sprites

// MeterConfig is what the meter routes serve.
type MeterConfig struct{}

func (a *api) meterRoutes() []route { return nil }
