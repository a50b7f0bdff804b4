@load ./conn
@load ./intel
