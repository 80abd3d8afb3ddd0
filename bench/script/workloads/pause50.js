let n=0;for(let i=0;i<50;i++)n=await tools.inc(n); return await tools.approve(n);
