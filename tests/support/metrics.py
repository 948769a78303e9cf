"""Reading /metrics."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


async def exposition(server):
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        return (await http.get(f"{server.url}/metrics")).text


async def scrape(server):
    """Values by name, without `yourturn_`, and then label values in the order of their names."""
    return {
        (sample.name.removeprefix("yourturn_"), *(v for _, v in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(await exposition(server))
        for sample in family.samples
    }
