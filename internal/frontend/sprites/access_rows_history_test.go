package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/sprites/{name}/history", forViewers, "read"},
	{"POST /v1/sprites/{name}/checkpoints/{id}/fork", forMembers, "checkpoint"},
	{"GET /v1/sprites/{name}/stats", forViewers, "usage"},
})
