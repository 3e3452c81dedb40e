package sprites

// LoginConfig is what the login routes serve.
type LoginConfig struct{}

func (a *api) loginRoutes() []route { return nil }

func (a *api) signInRoutes() []route { return nil }
