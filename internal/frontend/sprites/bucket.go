package sprites

// BucketConfig is what the bucket routes serve.
type BucketConfig struct{}

func (a *api) bucketRoutes() []route { return nil }
