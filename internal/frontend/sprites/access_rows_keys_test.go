package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/ssh", forViewers, ""},
	{"GET /v1/ssh/keys", forViewers, "tokens"},
	{"POST /v1/ssh/keys", forViewers, "tokens"},
	{"DELETE /v1/ssh/keys/{id}", forViewers, "tokens"},
})
