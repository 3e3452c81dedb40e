package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/sprites/{name}/history", forViewers, "read"},
	{"GET /v1/sprites/{name}/stats", forViewers, "usage"},
})
