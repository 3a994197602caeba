//go:build realtools

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

var clusterScripts = []script{
	{"versions", apiVersions},
	{"cluster", describeCluster},
	{"coordinators", findCoordinators},
	{"log-dirs", describeLogDirs},
	{"config-resources", listConfigResources},
	{"unused-features", unusedFeatures},
	{"needless-login", needlessLogin},
}

func apiVersions(c *client) {
	named := func(name string) *kmsg.ApiVersionsRequest {
		return edit(kmsg.NewPtrApiVersionsRequest(), func(r *kmsg.ApiVersionsRequest) { r.ClientSoftwareName, r.ClientSoftwareVersion = name, "1.0" })
	}
	c.do("ask", named("suite"))
	c.doAt(named("").MaxVersion()+1, "a version from the future", named("suite"))
	c.since(kmsg.ApiVersions, 3)
	c.do("a bad client name", named("no spaces"))
	c.do("no client name", named(""))
	if c.version(kmsg.ApiVersions) >= 5 {
		c.do("another cluster's id", edit(named("suite"), func(r *kmsg.ApiVersionsRequest) { r.ClusterID, r.NodeID = new("other"), 1 }))
		c.do("a node id alone", edit(named("suite"), func(r *kmsg.ApiVersionsRequest) { r.NodeID = 1 }))
	}
	c.doAt(metadata().MaxVersion()+1, "a version from the future", metadata())
}

func describeCluster(c *client) {
	c.do("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1})
	c.do("with operations", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	c.do("with fenced brokers", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	c.do("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
	c.do("an unknown kind of endpoint", &kmsg.DescribeClusterRequest{EndpointType: 9})
}

func findCoordinators(c *client) {
	c.do("a group", findCoordinator(groupKey, c.name("g")))
	c.do("no name", findCoordinator(groupKey, ""))
	c.do("several, one twice", findCoordinator(groupKey, c.name("b"), c.name("a"), c.name("b")))
	c.since(kmsg.FindCoordinator, 1)
	c.do("an unknown kind of key", findCoordinator(9, c.name("g")))
	c.do("a transactional id", findCoordinator(transactionKey, c.name("t")))
	c.do("an empty transactional id", findCoordinator(transactionKey, ""))
}

func describeLogDirs(c *client) {
	topic := c.createTopic("t", 2)
	c.do("produce", produce(topic, 0, newBatch(0, "a", "b")))
	named := func(topic string, partitions ...int32) kmsg.Request {
		return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: partitions}}}
	}
	c.do("named partitions", named(topic, 0, 1))
	c.do("a missing partition", named(topic, 1, 7))
	c.do("a missing topic", named(c.name("missing"), 0))
	c.do("no topics", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
	c.list("all topics", &kmsg.DescribeLogDirsRequest{})
}

func listConfigResources(c *client) {
	c.createTopic("t", 1)
	of := func(kind kmsg.ConfigResourceType) kmsg.Request {
		return &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kind)}}
	}
	c.list("all", &kmsg.ListConfigResourcesRequest{})
	c.list("topics", of(kmsg.ConfigResourceTypeTopic))
	c.do("brokers", of(kmsg.ConfigResourceTypeBroker))
	c.do("client metrics", of(kmsg.ConfigResourceTypeClientMetrics))
	c.do("an unknown type", of(9))
}

// needlessLogin tries SASL on a listener that asks for none.
func needlessLogin(c *client) {
	c.do("a handshake", &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	c.do("a password", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00ada\x00secret")})
}

// unusedFeatures asks about ACLs, quotas, passwords and reassignments, of which there are none.
func unusedFeatures(c *client) {
	topic := c.createTopic("t", 1)
	c.do("all reassignments", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
	c.do("some reassignments", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: topic, Partitions: []int32{0, 7}}, {Topic: c.name("missing"), Partitions: []int32{0}},
	}})

	c.do("describe ACLs", &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	acl := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ada", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	c.do("create ACLs", &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{acl, acl}})
	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &topic, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	c.do("delete ACLs", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{filter, filter}})

	type component = kmsg.DescribeClientQuotasRequestComponent
	quotas := func(components ...component) kmsg.Request {
		return &kmsg.DescribeClientQuotasRequest{Components: components}
	}
	anyUser := component{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny}
	c.do("all quotas", quotas())
	c.do("a user's quotas", quotas(component{EntityType: "user", Match: new("ada")}))
	c.do("an unknown entity", quotas(component{EntityType: "planet", MatchType: kmsg.QuotasMatchTypeAny}))
	c.do("an entity twice", quotas(anyUser, anyUser))
	c.do("an exact match without a name", quotas(component{EntityType: "user"}))
	c.do("a user and an address", quotas(anyUser, component{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}))

	type user = kmsg.DescribeUserSCRAMCredentialsRequestUser
	c.do("all passwords", &kmsg.DescribeUserSCRAMCredentialsRequest{})
	c.do("a user's password", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []user{{Name: "ada"}}})
	c.do("a user twice", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []user{{Name: "ada"}, {Name: "ada"}}})
}
