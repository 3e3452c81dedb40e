package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/limits", forViewers, "read"},
	{"PATCH /v1/limits", forOperator, ""},
	{"GET /v1/usage/report", forViewers, "usage"},
})
