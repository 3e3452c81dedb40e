package connector

import "slices"

// preset is what is known of a provider.
type preset struct {
	provider, title, description string
	website                      string
	categories, keywords         []string

	baseURL string
	auth    Auth
	// more are its sites beside the base URL.
	more []site
	env  []string
	// keyPrefix begins a placeholder, for the programs that check a key's form.
	keyPrefix string
	// oauth has the endpoints and the default scopes, if the provider has OAuth.
	oauth OAuth
	// example is a path that answers a GET.
	example string
}

var bearer = Auth{Method: InHeader, Name: "Authorization", Prefix: "Bearer"}

var presets = []preset{
	{
		provider: "anthropic", title: "Anthropic", description: "Claude models", website: "https://www.anthropic.com",
		categories: []string{"ai"}, keywords: []string{"claude", "llm"},
		baseURL: "https://api.anthropic.com", auth: Auth{Method: InCustomHeader, Name: "X-Api-Key"},
		env: []string{"ANTHROPIC_API_KEY"}, keyPrefix: "sk-ant-", example: "/v1/models",
	},
	{
		provider: "github", title: "GitHub", description: "GitHub's API, and git over HTTPS", website: "https://github.com",
		categories: []string{"code"}, keywords: []string{"git", "gh", "repository", "issues"},
		baseURL: "https://api.github.com", auth: bearer,
		more: []site{
			{address: address{"github.com", httpsPort}, auth: Auth{Method: InBasic, Name: "x-access-token"}, gitOnly: true},
			{address: address{"uploads.github.com", httpsPort}, auth: bearer},
		},
		env: []string{"GH_TOKEN", "GITHUB_TOKEN"}, example: "/user",
		oauth: OAuth{
			AuthorizeURL: "https://github.com/login/oauth/authorize", TokenURL: "https://github.com/login/oauth/access_token",
			Scopes: []string{"repo", "read:org"},
		},
	},
	{
		provider: "openai", title: "OpenAI", description: "OpenAI's models", website: "https://openai.com",
		categories: []string{"ai"}, keywords: []string{"gpt", "codex", "llm"},
		baseURL: "https://api.openai.com", auth: bearer,
		env: []string{"OPENAI_API_KEY"}, keyPrefix: "sk-", example: "/v1/models",
	},
	{
		provider: "slack", title: "Slack", description: "Slack's Web API", website: "https://slack.com",
		categories: []string{"messaging"}, keywords: []string{"chat", "channel"},
		baseURL: "https://slack.com/api", auth: bearer,
		env: []string{"SLACK_BOT_TOKEN"}, keyPrefix: "xoxb-", example: "/auth.test",
		oauth: OAuth{
			AuthorizeURL: "https://slack.com/oauth/v2/authorize", TokenURL: "https://slack.com/api/oauth.v2.access",
			Scopes: []string{"chat:write"},
		},
	},
	{provider: Custom, title: "Custom API", description: "Any other HTTPS API", auth: bearer, example: "/"},
}

// presetOf is zero for an unknown provider.
func presetOf(provider string) preset {
	if i := slices.IndexFunc(presets, func(p preset) bool { return p.provider == provider }); i >= 0 {
		return presets[i]
	}
	return preset{}
}

// OAuthProviders lists the providers whose connectors can be authorized.
func OAuthProviders() (providers []string) {
	for _, p := range presets {
		if p.oauth.TokenURL != "" || p.provider == Custom {
			providers = append(providers, p.provider)
		}
	}
	return providers
}
