##! Adds the sensor's name and the Community ID to conn.log.

@load base/protocols/conn
@load policy/protocols/conn/community-id-logging

module BotSieve;

export {
	## Tells this sensor's flows from those of others. Set it on a cluster of
	## several machines, whose workers would each give their own name.
	option sensor_name = gethostname();
}

redef record Conn::Info += {
	## The sensor that saw the connection.
	sensor: string &log &optional;
};

# Zeek fills c$conn at priority 5 and writes it at -5.
event connection_state_remove(c: connection)
	{
	if ( c?$conn )
		c$conn$sensor = sensor_name;
	}
