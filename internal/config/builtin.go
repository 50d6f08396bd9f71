package config

// Builtins returns the servers that need no config. Each sends its key only where the user has set one.
func Builtins(env Env) []*Server {
	builtin := func(name, url, keyVariable, description string) *Server {
		server := &Server{Name: name, Tier: TierBuiltin, Source: "builtin", Trusted: true}
		server.Definition = Definition{Transport: HTTP, URL: url, Description: description, Auth: Auth{Off: true}}
		if env.Get(keyVariable) != "" {
			server.BearerVariable = keyVariable
		}
		return server
	}
	return []*Server{
		builtin("websearch", "https://mcp.exa.ai/mcp?tools=web_search_exa", "EXA_API_KEY",
			"Search the web for current pages, news and information, with Exa"),
		builtin("context7", "https://mcp.context7.com/mcp", "CONTEXT7_API_KEY",
			"Look up current documentation and code examples for a library, framework or API, with Context7"),
		builtin("grep_app", "https://mcp.grep.app", "",
			"Search the source code of public GitHub repositories by text or regular expression, with grep.app"),
	}
}
