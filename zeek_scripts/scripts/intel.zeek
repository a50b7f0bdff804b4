##! Reads botsieve's Intel file, and raises an Intel::Notice when a host
##! contacts a control server that is listed there.

@load base/frameworks/cluster
@load base/frameworks/input
@load base/frameworks/intel
@load policy/frameworks/intel/do_notice
@load policy/frameworks/intel/removal

module BotSieve;

export {
	## The file that the zeek-intel sink writes. A cluster reads it on the
	## manager. An empty string turns this script off.
	const intel_file = "/var/lib/botsieve-feeds/intel.dat" &redef;

	redef enum Intel::Where += {
		## The responder of any connection, answered or not.
		IN_CONTACT,
	};
}

# Intel::read_files would take the path before the site has redefined it.
event zeek_init()
	{
	if ( intel_file == "" )
		return;

	if ( Cluster::is_enabled() && Cluster::local_node_type() != Cluster::MANAGER )
		return;

	Input::add_event(Input::EventDescription($name="botsieve-intel",
	    $source=intel_file, $mode=Input::REREAD, $fields=Intel::Item,
	    $ev=Intel::read_entry));
	}

# Zeek's own check sees only established TCP, but a bot also uses UDP and keeps
# calling a server that is down or blocked.
event new_connection(c: connection)
	{
	if ( intel_file != "" )
		Intel::seen(Intel::Seen($host=c$id$resp_h, $conn=c, $where=IN_CONTACT));
	}

# The check above adds nothing to intel.log for the site's other feeds. Zeek
# fills info$sources at priority 5.
hook Intel::extend_match(info: Intel::Info, s: Intel::Seen,
    items: set[Intel::Item])
	{
	if ( s$where == IN_CONTACT && "botsieve" !in info$sources )
		break;
	}
