package sprites

var _ = addAccessRows([]accessRow{
	{"POST /v1/networks", forAdmins, "admin"},
	{"GET /v1/networks", forViewers, "read"},
	{"DELETE /v1/networks/{network}", forAdmins, "admin"},
	// The handler also refuses the tokens that are limited by prefix or label.
	{"PUT /v1/sprites/{name}/networks/{network}", forMembers, "policy"},
	{"DELETE /v1/sprites/{name}/networks/{network}", forMembers, "policy"},
})
