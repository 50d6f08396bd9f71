package catalog

import (
	"net"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// IsSelfMCP reports whether rawURL is the MCP endpoint of a server that listens
// on listen (host:port) and serves /mcp or <apiPath>/mcp.
//
// The URL's host must be loopback, unspecified, host.docker.internal or the
// listening host; for a server that listens on every interface, this machine's
// name and addresses count too. Names are not resolved, so a URL from an
// unapproved file causes no traffic.
func IsSelfMCP(rawURL, listen, apiPath string) bool {
	target, err := parseEndpoint(rawURL)
	if err != nil {
		return false
	}
	listenHost, listenPort, err := net.SplitHostPort(strings.TrimSpace(listen))
	if err != nil || !samePort(portOf(target), listenPort) {
		return false
	}
	if route := path.Join("/", target.Path); route != "/mcp" && route != path.Join("/", apiPath, "mcp") {
		return false
	}
	host, listenHost := canonicalHost(target.Hostname()), canonicalHost(listenHost)
	return host == listenHost || alwaysLocal(host) || isWildcard(listenHost) && isThisMachine(host)
}

func portOf(target *url.URL) string {
	switch {
	case target.Port() != "":
		return target.Port()
	case target.Scheme == "https":
		return "443"
	}
	return "80"
}

func samePort(a, b string) bool {
	first, errFirst := strconv.Atoi(a)
	second, errSecond := strconv.Atoi(b)
	return errFirst == nil && errSecond == nil && first == second
}

func canonicalHost(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().WithZone("").String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

func isWildcard(host string) bool {
	return host == "" || host == "0.0.0.0" || host == "::"
}

func alwaysLocal(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback() || addr.IsUnspecified()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || host == "host.docker.internal"
}

func isThisMachine(host string) bool {
	if name, err := os.Hostname(); err == nil && canonicalHost(name) == host {
		return true
	}
	addrs, err := net.InterfaceAddrs()
	return err == nil && slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		network, ok := addr.(*net.IPNet)
		return ok && network.IP.String() == host
	})
}
