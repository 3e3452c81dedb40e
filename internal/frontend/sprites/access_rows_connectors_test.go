package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/oauth/connections", forAdmins, "admin"},
	{"POST /v1/oauth/connections/api_key", forAdmins, "admin"},
	{"POST /v1/oauth/connections/custom_api", forAdmins, "admin"},
	{"POST /v1/oauth/connections/provision", forAdmins, "admin"},
	{"GET /v1/oauth/connections/{connector}", forAdmins, "admin"},
	{"PUT /v1/oauth/connections/{connector}", forAdmins, "admin"},
	{"PATCH /v1/oauth/connections/{connector}", forAdmins, "admin"},
	{"DELETE /v1/oauth/connections/{connector}", forAdmins, "admin"},
	{"GET /v1/oauth/github/authorize", forAdmins, "admin"},
	{"POST /v1/oauth/github/callback", forAdmins, "admin"},
	{"GET /v1/oauth/slack/authorize", forAdmins, "admin"},
	{"POST /v1/oauth/slack/callback", forAdmins, "admin"},
	{"GET /v1/oauth/custom_api/authorize", forAdmins, "admin"},
	{"POST /v1/oauth/custom_api/callback", forAdmins, "admin"},

	{"GET /v1/gateway/list", forGuest, ""},
	{"GET /v1/gateway/find", forGuest, ""},
	{"GET /v1/connectors/{connector}", forGuest, ""},
})
