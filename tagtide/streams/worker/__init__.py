"""The worker. An event goes: agents → owner → intake → transaction → replica → refresher → owner → transaction."""
