package sprites

var _ = addAccessRows([]accessRow{
	{"POST /v1/login", forPublic, ""},
	{"POST /v1/login/token", forPublic, ""},
})
