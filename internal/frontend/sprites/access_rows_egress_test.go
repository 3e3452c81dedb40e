package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/sprites/{name}/policy/network", forViewers, "read"},
	{"POST /v1/sprites/{name}/policy/network", forMembers, "policy"},
	{"PATCH /v1/sprites/{name}/policy/network", forMembers, "policy"},
	{"DELETE /v1/sprites/{name}/policy/network", forMembers, "policy"},
	{"GET /v1/sprites/{name}/egress", forViewers, "read"},

	{"GET /v1/policy/network", forViewers, "read"},
	{"POST /v1/policy/network", forAdmins, "admin"},
	{"PATCH /v1/policy/network", forAdmins, "admin"},
	{"DELETE /v1/policy/network", forAdmins, "admin"},
})
